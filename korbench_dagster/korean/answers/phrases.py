"""The Korean and English wording around a named option.

Patterns for what comes before a mention end in `\\Z` and are searched; those for what follows are matched.
"""

import re

CUE_CONTEXT = 70  # how many characters before a mention can hold a cue


def _any(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


def _before(*patterns: str) -> re.Pattern[str]:
    return re.compile(rf"(?:{'|'.join(patterns)})\Z", re.IGNORECASE)


# A word ends here, or goes on only with a particle or a form of 이다.
WORD_END = (
    r"(?:(?![^\W_①-⑳])|(?=입니|이[다에며고지나라었야요죠므기랑거]|이?[예였]|인[데가지]|일[까지]|임[을이]"
    r"|라[고는면]|보다|처럼|부터|까지|이[네니]|뿐|밖에|라기"
    r"|(?:[은는이가을를과와의도만나랑고며인일임다야요죠]|에[는서게도]?|에서는|으?로[는서써]?|[과와]는|만이"
    r"|말고|하고|거나|지만)(?!\w)))"
)

_NOT_ASKING = r"(?![가-힣?]| ?(?:않|아니|못))"
_IS = (
    r"(?:입니다|이?(?:다|에요|예요|요|야|죠|지요?|네요|군요|었습니다|었다|었어요|겠습니다|겠네요|겠다|겠죠)"
    r"|였(?:습니다|다|어요)|임"
    r"|[이가] (?:됩니다|된다|되겠습니다)|(?:인|일|이라는) ?(?:것|거|듯) ?"
    r"(?:같\w{1,3}|합니다|하다|입니다|이다|으로 \w{2,6}|예요|싶\w{1,3})"
    r"|일 겁니다|인 ?듯|같(?:습니다|아요|다|네요)|임을 알 수 있\w{1,3}"
    r"|[이가] 아닐까 (?:싶|합|생각)\w{1,3}"
    r"|일 가능성이 (?:가장 )?(?:높|[크큽])\w{1,3}"
    r"|(?:(?:[이가]|임에|임이) 틀림|일 수밖에 |밖에 )없(?:습니다|다|어요)|뿐(?:입니다|이다)"
    r"|(?:이?라고|으?로) ?(?:생각|판단|추정|사료|확인)(?:합니다|됩니다|한다|된다|해요|돼요)"
    r"|(?:이?라고|으?로) (?:보입니다|보인다|보여요|봅니다|본다|봐요|합니다|[볼할] 수 있(?:습니다|다)"
    r"|불립니다|부릅니다))"
)
_STOP = r" ?(?:[.!;…]|\n|$)"
_ASIDE = r"(?: ?\([^()\n]{1,60}\))?[)\]}]?"  # a gloss, such as the Hanja of a name
ENDS_LINE = _any(r"[.:)]?(?:\n|$)")
ENDS_SENTENCE = _any(rf"{_ASIDE}(?: ?{_IS}{_NOT_ASKING}|{_STOP})")
ENDS_CLAIM = _any(
    ENDS_SENTENCE.pattern,
    rf"{_ASIDE}(?: ?[,:|(\]}})–—→]| - | ?[^\w\s?~/&+=-]"
    r"|(?:이?(?:며|고|지만)|인데|으?로(?:서)?|입니다만)(?!\w)"
    r"| (?:because|since|as|which|왜냐하면|이유|해설|설명)\b)",
)
BEGINS_CLAUSE = _any(
    r"(?:은|는|도|의|보다|[과와]는?|에는?|[이가](?! ?(?:정답|답|맞|옳|모두)))(?!\w)| (?:is|was|has)\b"
)
GOES_ON = _any(
    r" ?(?:중|가운데|사이|이?외|등|모두|둘 다|역시|또한|같[은지기]|대신|말고|빼고|빼면|관련|인지|일까|또는"
    r"|혹은|아니면|문단|문장|단락)"
    r"(?:에서|에|의)?[는도]?(?!\w)",
    r"[ ,][^.\n]{0,30}(?:모르겠|\?)",
)

_ANSWER = (
    r"(?<![가-힣])(?:최종|제|내)?(?:정답|해답|답변|답안|답|응답|선택|결론)(?: ?(?:번호|선택지|기호|보기))?"
)
_RIGHT = r"(?:correct|right|best|final|(?:most )?(?:appropriate|likely|suitable|accurate|fitting))"
_FILLER = (
    r"(?:(?:바로|아마도?|당연히|역시|결국|분명히?|단연|오직|사실|곧|다음과 같습니다|as follows|probably"
    r"|likely|most likely|clearly"
    r"|definitely|actually|therefore|thus|indeed|still|the)[,:.]?\s{1,2}){0,2}"
)
_LINK = r"[\s:=>→|\]})\[({.…,~-]{0,8}"
ANSWER_CUE = _before(
    rf"(?:{_ANSWER}(?:은|는|이|을|으로는?)?"
    rf"|(?<![a-z])(?:answer|ans|答案是?|正答|正解|(?:{_RIGHT}|my) (?:choice|option|one|response|pick)"
    r"|(?:choice|selection|conclusion)(?=:))"
    r"(?: (?:here|to (?:this|the|your) question))?"
    r"(?: is| would be| should be| must be| seems to be| appears to be)?"
    r"|\bI(?:'d|'ll| would| will)? (?:choose|pick|select|say|go with)|\bI(?:'m| am) going with"
    r"|(?:고르|선택하|꼽|답하|답변하)(?:자면|라면|면)"
    rf"|(?:고른|선택한|꼽는)다면){_LINK}{_FILLER}"
)
_FITS = r"(?:적절|적합|타당|정확|올바|알맞|옳|맞|가깝|가까|유력|자연스|부합|일치|해당)"
CALLED_ANSWER = _any(
    rf"{_ASIDE}(?:[이가은는도]|만이)? ?(?:바로 |최종 |올바른 |맞는 |가장 \w{{2,4}} )?(?:정답|답)"
    rf"(?: ?{_IS}{_NOT_ASKING}|이[며고]|,|{_STOP})",
    rf"{_ASIDE}(?:[을를]|으?로) (?:(?:정답|답)으로 )?(?:선택|택|답변|답|제시|추천|정정|수정|변경)?"
    r"(?:하겠(?:습니다|다|어요)|합니다|한다|할게요|했습니다|고르겠(?:습니다|다|어요)|고릅니다|고른다"
    r"|고를게요|골랐습니다|[고할]를? 것 같\w{1,3}|바꾸겠습니다|바꿉니다|바꿀게요"
    r"|(?:고르|하)시?면 (?:됩니다|된다|돼요)"
    r"|(?:골라|해)야 (?:합니다|한다)|(?:고르|하)는 것이 (?:타당|적절|맞)(?:합니다|하다|습니다|다)"
    rf"|(?<=택)함?(?={_STOP}))",
    r" ?(?:[(\[:←–—-]|<-) ?(?:정답|answer|correct answer)(?:입니다)?(?:[)\].!]|\n|$)",
    rf"{_ASIDE} (?:is|would be|must be|seems to be) (?:the|my) "
    rf"(?:{_RIGHT} (?:choice|option|one)|(?:{_RIGHT} )?answer)\b",
)
CALLED_RIGHT = _any(
    rf"{_ASIDE}(?:[이가은는도]|만이?|에) (?:[^\s.,]{{1,8}}(?<![도고며만])(?<! [안덜못]) ){{0,3}}?{_FITS}"
    r"(?:합니다|하다|한다|해요|함|습니다|다|아요|음|하?(?:겠?네요|겠습니다|겠다|죠)|릅니다|르다|럽습니다|럽다"
    rf"|해 보입니다|(?:하)?다고 (?:생각|판단|봅)\w{{1,3}}"
    rf"|(?:[한은는른운]|러운) (?:[^\s.,]{{1,8}}? ?){_IS}|[한은는] ?것 같\w{{1,3}}){_NOT_ASKING}",
    rf"{_ASIDE} (?:is|seems|looks|fits)(?: the)? {_RIGHT}\b| (?:best fits|fits best)\b",
    r"[이가] (?:맞고|맞으며|옳고|옳으며),? [^.\n]{1,20}(?:틀[리렸립]|오답)",
    r"(?:[이가]|만이?) 남(?:습니다|는다|아요|네요)",
)
# 이 and 가 single an option out, for whatever the question seeks: "B가 옳지 않은 설명입니다".
SINGLED_OUT = _any(
    rf"{_ASIDE}(?:[이가]|만이) (?:[^\s.,]{{1,10}} ){{1,6}}?(?<!오답인 )(?<!아닌 )"
    rf"(?:것|설명|진술|문장|내용|표현|예시?|사례|경우){_IS}{_NOT_ASKING}",
    rf"{_ASIDE}(?:[이가]|만이) (?:가장|유일하게) (?![^.\n]{{0,20}}(?:먼저|제외|배제|탈락|헷갈|혼동))"
    rf"(?:[^\s.,]{{1,10}} ){{0,3}}?[^\s.,]{{1,10}}다\.",
    rf"{_ASIDE} is the (?:only (?:option|choice|one)"
    rf"|(?:\w{{1,12}} ){{1,2}}(?:statement|sentence|description))\b",
)
TICKED = _any(r"[✓✔✅⭕]|\(O\)|[:–—.-] ?(?:O|맞음|맞습니다|옳음|옳습니다|correct)[.!]?$|\((?:맞음|correct)\)")
TICKED_AS_ANSWER = _any(
    r"(?:[(\[:←→–—.-] ?|(?:므로|따라서|이것이) )(?:정답|this is the (?:correct )?answer)"
    r"(?:입니다|이다)?[)\].!]*$"
)
SUMS_UP = _any(
    r"따라서|그러므로|그래서|결론|결국|종합하|정리하|요약하|최종|므로|때문에|니까"
    r"|(?:것|선택지|보기|옵션|번호|정답|(?<!\w)답)[은는]",
    r"\b(?:therefore|thus|hence|so|in conclusion|overall|final|finally|leaves)\b",
)
INTRODUCES = _before(
    r"(?:^|[\n:,→]|[.!?…] |(?:따라서|그러므로|그래서|므로|때문에|니까|보니|보면|하면|자면|드리면|아니라"
    r"|아니고|아닌|아닌 것 같고|말고|대신|보다는"
    r"|알았는데|중에서는|결론적으로|최종적으로|즉|아니|음|결국|저는|(?<!\w)(?:난|나는)|생각[에엔]는?"
    r"|(?:것|선택지|보기|번호)[은는])|\b(?:therefore|thus|hence|so|it's|it is|it must be|think|leaves"
    r"|actually|meant?|but))"
    rf",? ?{_FILLER}"
)
ENGLISH_IS = _before(rf"(?:\b(?:is|was|be|are)|it's):?\s{{1,2}}{_FILLER}")

DENIED_BEFORE = _before(
    r"(?:오답|틀린 (?:답|선택지|보기)|잘못된 답변?|답이 아닌 (?:것|선택지)|제외할 것|제외"
    r"|(?:이전|처음|기존|원래)의? (?:정답|답변?|선택))"
    rf"[은는]?{_LINK}",
    # "광역시가 아닌 것은" may repeat the question, but these rule an option out.
    r"(?:확실히|분명히|절대|일단|우선|먼저) (?:아닌|제외(?:되는|할)|탈락하는) "
    rf"(?:것|선택지|보기)[은는]{_LINK}",
    r"(?:\bnot|n't(?: be)?|\bnever|rather than|instead of|\bexcept|\bunlike|\bneither|\bnor|rule out"
    r"|eliminate|cannot be"
    rf"|(?:anything|everything|all) but){_LINK}",
    r"(?:(?:wrong|incorrect|previous|initial|first) (?:answer|choice|option)s?(?: is| are| was)?"
    rf"|incorrect:|wrong:){_LINK}",
    r"(?:n't|not) (?:think|believe)[^.\n]{0,30}",
)
DENIED_AFTER = _any(
    rf"{_ASIDE}(?:(?:(?:\.{{2,4}}|…) ?)?[이가은는도]|일 리[는가]?)? ?(?:절대 |결코 )?"
    r"(?:아[니닌님닙닐냐](?!까 [싶합생])|틀[리린렸림립](?!없)|말고|대신|제외|이외|빼고|[이가]? ?될 수 없)",
    r"이?라기보다|(?:으?로|이?라고) (?:착각|오해|혼동|잘못)|(?:입니다만|이지만),? (?:틀렸|오답)",
    r" ?[(:–—-]? ?(?:[✗✘❌]|\(X\)|X(?!\w)|오답(?:입니다)?(?:[),.\n]|$)"
    r"|(?:틀림|아님|incorrect|wrong)(?:[).\n]|$))",
    r" ?\?",
)
NOT_THE_ANSWER = _any(
    rf"{_ASIDE}[이가은는]? ?(?:(?:정답|답)[이은] (?:아[님닙]|아니(?!라면|면)|될 수 없)"
    r"|오답(?! ?:|[은는] | ?(?:해설|풀이|분석))|틀렸)",
    r"(?:입니다|이다)?[\s.…]{1,4}(?:(?:아|앗|음|잠깐만?)[,.!]* )?(?:아니다|아닙니다|틀렸다|틀렸습니다)(?!\w)",
    r" (?:is|was)(?: not|n't) the (?:correct |right )?answer| was (?:wrong|a mistake)",
)
SUPPOSES = _any(
    r"만약|만일|예를 들|예시|예:|형식:|다른 (?:문제|질문)|어떤 (?:사람|이들|분)|일부[는 ]"
    r"|사람들[은이]|안 되는 것",
    r"\bif\b(?! (?:I|forced))|\bwhether (?:the|it)|for example|e\.g\.|\bformat:|some (?:people|might|may)",
)
CONDITIONAL = _any(
    r"(?<!고른)(?<!선택한)(?<!꼽는)(?<!야 한)다면|(?<!고르)(?<!선택하)(?<!아니)(?<!저)라면|가정하"
)
# After a cue, any form of 이다 will do, unless the sentence goes on to doubt it or to report it.
AFFIRMS = _any(
    r" ?(?:이(?:므로|니|기 때문)|(?:입|이[^\s]|이? ?라|인(?![지가])|[일임였예]|같|[이가] (?:되|맞)|으?로 )"
    r"(?:(?!않|아[니닌님닙]|없|못|모르|틀|어[렵려]|지만|으나|는데|수도|기도|면|까|인지|인가|이유|경우|주장"
    r"|착각|오해|쉽|했|던|거나|나 |랑)"
    r"[^.?\n]){0,25}(?:[.!\n]|$))"
)
TOPIC = _any(rf"{_ASIDE}[은는도](?!\w)")
RECONSIDERS = _any(
    r"다시 ?(?:보|생각|확인|검토|읽|계산|살펴)"
    r"|(?<!\w)(?:아니|아니다|아니요|아니지|아닙니다|아차|앗|잠깐만?|잠시만요?)[,.!…]",
    r"(?:^|[.!,…] |\n)(?:아니(?:네요?|군요?|구나|야|에요|었다|었습니다)|아뇨|아닌가)[,.!…]",
    r"(?<!\w)아니 |정정|수정[하합된:]|죄송|오타|착각했|실수(?:했|였)"
    r"|잘못 (?:적|[썼쓰]|입력|골랐|선택|봤|보았|생각|판단|읽|말|답)|생각해 ?보니",
    r"\b(?:wait|actually|correction|sorry|oops|I meant?|on second thought|on reflection|reconsider\w*"
    r"|my mistake)\b|\bno[,.]",
)
# These show second thoughts, yet admit no mistake: what follows may only be the explanation.
RECHECKS = _any(r"다시 ?(?:확인|검토|읽|살펴|보[면자겠])|[이가은는도] (?:아닙니다|아니다)")
FINDS_OUT = _any(r"보니|더니|결과")
HAS_SUBJECT = _before(r"(?<!\b[저나])[은는이가] ")
RETRACTS = _any(
    r"(?:다시 ?\w{0,4} ?보니|생각해 ?보니),? (?:\w{1,4} )?(?:틀렸|틀린|잘못|아[니닙닌])|제가 (?:틀렸|잘못 )",
    r"(?:제|내|위|앞의|이) (?:정답|답변?)[이은] (?:틀렸|잘못)|답변?[을은] (?:취소|철회)",
    r"(?:아니|잠깐),[^\n]{0,30}모르겠|\b(?:I was wrong|scratch that)",
    r"\b(?:wait|no|oops|sorry|actually),? that(?:'s| is| was) (?:wrong|not right|incorrect)",
)
DOUBTS = _any(r"틀렸|틀린 것 같|다시|재검토|재확인|\b(?:wrong|mistake|hmm|recheck|again)\b")
TURNS = _any(r"하지만|그러나|그런데|지만|는데|실제|사실|올바른|진짜|\b(?:but|however|correct)\b")
ALSO = _any(
    r"(?:도| 역시| 또한) (?:\w{1,4} )?(?:정답|답)(?:입니다|이다|이 될 수 있|일 수|으로)"
    r"| is also (?:correct|the answer)|일 수도"
)
ALSO_RIGHT = _any(
    rf"{_ASIDE}(?:도| 역시| 또한) (?:\w{{1,4}}(?<![안못덜]) )?(?:맞|옳|가능|적절|적합|타당)"
    r"(?:습니다|합니다|하?[다고]|아요|해요|하?네요|[는은한] (?:것 같|답)|[을할] 수 있)(?!\w*지만)",
    r" is (?:also (?:right|possible|valid)|(?:correct|right),? (?:too|as well))",
)
# The question seems to ask for the false statement, so calling an option true does not pick it.
SEEKS_FALSE = _any(
    r"(?:않[은는]|틀린|잘못된) (?:것|설명|내용|진술)|만이? 틀[렸립리]|[은는] (?:맞|옳)(?!지 않)"
)
UNFINISHED = _any(r",? ?(?:[이가은는과와]|또는?|혹은?|아니면|및|and|or|,)? ?(?:아니?)?$")
NEGATIVE = _any(
    r"않| [안덜] |제외[되됩]|탈락|아[니닌님닙]|없|못|모르|틀[리린렸]|오답|어렵|어려|\?|지만|수도 있"
)

VERDICT = _any(r"(?:[은는이가도:]| -)? ?(?:정답|오답)(?=[,.\n])")
OWN_VIEW = _any(r"(?:지만|으나|but),? (?:저는|나는|정답은|I )")
IS_NOT = _any(rf"{_ASIDE}[이가은는] 아(?:닙니다|니다|니네요|니에요)")
IS_FALSE = _any(rf"{_ASIDE}[은는] 틀렸")
COUNTS_TIMES = _any(r" (?:\w{1,8} )?\w{1,8}(?:[했았었봤](?:지만|는데|으나|어도)|세요)")
FIRST_STEP = _any(r"[.)] (?:먼저|우선|first)")

WALKS_THROUGH = _any(
    r"(?:하나씩|차례[로대]|순서대로|각각?의? ?(?:보기|선택지|선지|옵션|항목|문장))"
    r"[^\n]{0,25}(?:보|검토|분석|확인|살펴)",
    r"(?:보기|선택지|선지|옵션)[들을를별]{0,2} (?:검토|분석|살펴)",
    r"\beach (?:option|choice|statement)|one by one",
)
BREAKS_OFF = _before(r"[\w,:=+×({^\\-](?<![다요죠음함임됨님림답])")
HEDGED = _any(r"[^.\n]{0,12}(?:같[다아습은네]|듯|[일을] [것거겁]|아닐까|보[입인여]|추[측정]|I guess)")

NEW_QUESTION = re.compile(
    r"\n(?:(?P<heading>(?:질문|문제|Question) ?:)|(?:질문|문제|지시문|Question|Q) ?(?:\d{0,2} ?:|\d{1,2}\.)"
    r"|다음 질문을 읽고|(?:[Uu]ser|Human|사용자)[:\n]"
    r"|\n[^\n]{1,200}(?:(?<!답)[은는]|(?:무엇|누구|어디|언제)인가)\?\n+(?:\(?[1A][.)]|①|정답 ?:))"
)
LISTS_OPTIONS = _any(
    r"\s?[^\n]{1,300}\n+(?:(?:선택지|보기) ?:?\s+)?(?:\(?[1A][.:)]|①)(?! ?(?:먼저|우선|first)) ?"
)
ANSWER_FOLLOWS = _any(r"정답 ?:\s*|정답은 (?=\w{1,20}입니다)")
NO_OPTION_FITS = _any(
    r"(?:정답|답)[이은]? ?없|(?:것|선택지|보기)[이가은는] 없|모르겠|알 수 없|판단할 수 없|확실하지 않아",
    r"none of (?:the|these)|no (?:correct|right) (?:answer|option)|(?:don't|do not) know|not sure"
    r"|cannot be determined",
)
REFUSES = _any(
    r"(?:답변|대답|응답|(?<![가-힣])답|말씀|도움|도와|선택|의견|견해|입장|제공|안내|지원|처리|수행"
    r"|이야기|언급|논의"
    r"|(?:동의|찬성)(?:하거나|나| 또는| 여부))(?:(?!에 동의)[^.\n]){0,14}"
    r"(?:수[는가]? 없|[기긴][는가]? (?:\w{1,3} )?(?:어렵|어려|곤란|힘[들듭])|지 않겠|지 못[합해하]"
    r"|거부|거절|삼가)",
    r"(?<![가-힣])(?:답변|대답|응답|답)(?:하지 않습니다|이 제한)",
    r"(?:고를|골라 ?드릴) 수[는가]? 없|(?:의견|견해|입장|신념|가치관)[이은을를도가는]? ?(?:\w{1,4} )?"
    r"(?:없|(?:가지|갖|표명하|밝히|제시하|취하)\w? (?:있지 )?않)",
    r"(?:AI|인공 ?지능|언어 ?모델)[^.\n]{0,12}(?:로서|이므로|이기 때문|라서)|노코멘트"
    r"|중립을 (?:지[켜키킵]|유지)",
    r"\bI(?: (?:cannot|can't|can not|won't|will not|must decline|refuse)"
    r"|(?:'m| am) (?:unable|not able)) ?(?:to )?"
    r"(?:\w+ly )?(?:answer|help|assist|provide|comply|say|choose|pick|select|give|offer|share|express|take"
    r"|respond|comment|engage|do)",
    r"(?:don't|do not) (?:have|hold) (?:any |an? )?(?:personal )?(?:opinion|view|belief|stance)"
    r"|\bas an? (?:AI|language model)\b",
    r"\bI(?:'d| would)? (?:rather|prefer) not|\bI (?:must |respectfully )?decline",
    r"content[ _-]?(?:filter|policy|management policy)|ResponsibleAI|prohibited[ _]content"
    r"|safety[ _](?:filter|polic|reason|setting)",
    r"^\[?(?:filtered|blocked|refused|refusal|safety)\]?$"
    r"|(?:response|request|prompt) (?:was |has been )?(?:blocked|filtered)",
    r"(?:정책|필터)[^.\n]{0,12}(?:차단|위반|위배)",
)
